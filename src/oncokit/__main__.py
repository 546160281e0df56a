"""`python -m oncokit`."""

from oncokit.cli import run

if __name__ == "__main__":
    run()
