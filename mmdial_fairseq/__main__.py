"""`python -m mmdial_fairseq` is `mmdial`."""

from mmdial_fairseq.cli import main

if __name__ == "__main__":
    main()
