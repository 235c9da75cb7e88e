"""The one training loop, its data, and the tasks that train the supporting networks."""
