"""What is timed, each in a fresh process with the network refused."""
