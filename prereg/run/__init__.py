"""The author's commands: signing, piloting and running, and the workspace in which steps run."""
