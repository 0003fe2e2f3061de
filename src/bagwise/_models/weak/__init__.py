"""The weak learners of MILearn, and the votes that their hypotheses cast."""
