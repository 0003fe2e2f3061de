"""The parts of the bag forest and of bag boosting."""
