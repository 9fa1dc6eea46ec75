"""What happened, when and why: machines that are gone, and changes to pools."""
