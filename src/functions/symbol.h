/*
 * symbol.h
 *		Finds Weir's SQL functions, and recognizes them by the C function behind them.
 *
 * OIDs differ between databases, and a name can be taken by a user's function.
 * Only a superuser can point a function at a C symbol.
 */
#ifndef WEIR_FUNCTIONS_SYMBOL_H
#define WEIR_FUNCTIONS_SYMBOL_H

extern bool weir_function_has_symbol(Oid function, const char *symbol);

/* One that must exist.  This goes by no search path, and needs no privilege on the schema. */
extern Oid weir_function_find(const char *schema, const char *name, const Oid *types, int ntypes);

#endif
