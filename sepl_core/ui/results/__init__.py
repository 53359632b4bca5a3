"""The parts of the Results screen."""
