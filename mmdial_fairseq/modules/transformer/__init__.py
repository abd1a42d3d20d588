"""The transformer of OpenViDial, on packed tokens.

Shapes: B sequences, N real tokens in all of them, L or S padded length, D width, H heads of size E.
"""
