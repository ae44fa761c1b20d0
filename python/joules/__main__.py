"""`python -m joules`: becomes the joules command that was installed with this package."""

from .command import become, script_directories

if __name__ == "__main__":
    become("joules", script_directories())
