"""The text models inside the generators, behind one interface."""
