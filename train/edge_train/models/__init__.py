"""The networks, their published weights, and the devices that they run on."""
