"""The lab image's build context, and all of our code that runs inside that image.

`channels` and `eventlog` are also used by the worker, at the other end of the link.
"""
