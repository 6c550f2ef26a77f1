"""What the user declared, checked and put into private symbols."""
