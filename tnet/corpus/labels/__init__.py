"""Finding the labels of utterances, and laying them over their frames.

A frame takes the label at the middle of its window, unless all segments start on multiples of the frame
shift, in which case their times count frames. A gap of less than a frame, or an overlap of up to one, is
taken for rounding and closed. Labels are refused if they overlap further, give durations where the ends
belong, end more than 0.05 s and a frame after the recording, or, without `--gaps`, end before 60% of it and
more than 0.25 s early.

Where a recording is cut into utterances, labels may name each utterance and count from its start, or name
the whole recording and count from the start of that. Where only spaces separate the columns, a label is one
word in HTK's files, and elsewhere ends before a confidence or a score.
"""
