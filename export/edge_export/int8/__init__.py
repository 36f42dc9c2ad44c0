"""From a float classifier to an int8 one."""
