# The first of these that is no longer refused would take the name from all the others.
s/^:bad.*;$/BEGIN; & ROLLBACK;/
