"""Tables, allocation, launches and reports, on a GPU or the simulator."""
