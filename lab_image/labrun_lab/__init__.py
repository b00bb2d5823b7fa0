"""The lab image's build context, and all of our code that runs inside that image.

The worker and web use `protocol` too, at the other end of the link.
"""
