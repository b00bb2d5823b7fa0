"""The keeper: one container per host that makes, attaches, copies and deletes homes.

A home is a sparse ext4 file, `ID.img`, which gives it a hard size. With the quota turned off, new
homes are plain folders, `ID`. The keeper never looks inside either.
"""
