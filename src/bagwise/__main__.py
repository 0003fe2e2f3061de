"""``python -m bagwise``."""

from bagwise._cli import main

if __name__ == "__main__":
    main(prog_name="bagwise")
