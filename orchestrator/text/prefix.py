"""What two texts begin with. `os.path.commonprefix` is deprecated from Python 3.15."""


def shared_prefix(one: str, other: str) -> str:
    for place, (ours, theirs) in enumerate(zip(one, other, strict=False)):
        if ours != theirs:
            return one[:place]
    return one[: len(other)]
