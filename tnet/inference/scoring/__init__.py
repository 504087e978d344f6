"""Error rates, confusions and detection errors of a network's answers.

A phone is a run of frames with one label, silence included. Ignored frames are left out of labels and
answers alike, and a soft target counts as its heaviest class. Each softmax block is decoded apart, and
their errors are added up. In the character error rate, the space between two words counts as one character,
except within a script without spaces.
"""
