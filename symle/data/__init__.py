"""The data as people hold them, turned into weighted blocks of rows."""
