"""A PulseAudio daemon of a test's own, and programs that can reach no other sound device."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[3]
RATE = 24_000
# The default microphone hears what is played on "mouth", and "echo" hears the default speaker.
ALSA = """
pcm.room { type pulse device room }
pcm.echo { type pulse device room.monitor }
pcm.headset { type pulse device mouth.monitor }
pcm.default { type asym playback.pcm room capture.pcm headset }
"""


class Pulse:
    def __init__(self, home, stack):
        self._home, self._stack = home, stack
        (home / "alsa.conf").write_text(ALSA)
        self.env = os.environ | {
            "HOME": str(home),
            "XDG_CONFIG_HOME": str(home),
            "XDG_RUNTIME_DIR": str(home),
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={home}/no-bus",
            "PULSE_SERVER": f"unix:{home}/socket",
            "ALSA_CONFIG_PATH": str(home / "alsa.conf"),
            "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "events")]),
        }
        modules = [
            *(
                f"module-null-sink sink_name={name} rate={RATE} channels=1 norewinds=1"
                for name in ("room", "mouth")
            ),
            f"module-native-protocol-unix socket={home}/socket auth-anonymous=1",
        ]
        self.daemon = self.start(
            *("pulseaudio", "-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no"),
            *("--realtime=no", "--high-priority=no", *(f"--load={it}" for it in modules)),
        )
        deadline = time.monotonic() + 10
        while not (home / "socket").exists():
            assert self.daemon.poll() is None and time.monotonic() < deadline, "no PulseAudio"
            time.sleep(0.01)

    def start(self, *command, **more):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(list(map(str, command)), env=self.env, **pipes | more)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def python(self, *arguments, cwd=None):
        return self.start(sys.executable, *arguments, cwd=cwd, text=True)

    def record(self):
        """Begin to record the room. The function that is returned stops, and gives the audio."""
        tape = self._home / "room.raw"
        with tape.open("wb") as file:
            recorder = self.start("parec", "-d", "room.monitor", *self._format, stdout=file)

        def stop():
            recorder.terminate()
            recorder.wait()
            return tape.read_bytes()

        return stop

    def speak(self, pcm):
        self.start("pacat", "-d", "mouth", *self._format).communicate(pcm)

    _format = ("--raw", "--format=s16le", f"--rate={RATE}", "--channels=1", "--latency-msec=30")


@contextmanager
def private_pulse():
    assert shutil.which("pulseaudio"), "PulseAudio is not on PATH; tools/test --full installs it"
    # A socket's path must be short, which pytest's are not.
    with tempfile.TemporaryDirectory() as home, ExitStack() as stack:
        yield Pulse(Path(home), stack)
