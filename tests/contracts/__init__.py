"""Black-box tests that pin every external name and stored format.

They use only the installed commands, network protocols, files and the documented Python APIs.
Set EDGE_UPDATE_SNAPSHOTS=1 to rewrite `snapshots/` after an intentional interface change.
"""
