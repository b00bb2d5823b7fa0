"""The link's protocol. It uses the standard library alone, to keep every lab's agent small."""
