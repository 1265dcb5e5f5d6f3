"""`cucatch run`: the supervisor, the compile server and the shim.

The modules beside those three packages are what they share with each other and with the program.
"""
