"""The experiments that the article leaves open. Nothing in the replication depends on them."""
