"""ManiCLIP: several attributes changed from one sentence."""
