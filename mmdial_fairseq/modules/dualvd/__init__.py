"""DualVD (Jiang et al., 2020) as plain torch layers. Equation numbers are the paper's.

Shapes:
    B  dialogs              R  questions a dialog   Q  questions in the batch
    N  regions              K  dense captions       O  options a question
    L  tokens               A  distinct answers     D  a region's width
    H  the hidden width
"""
