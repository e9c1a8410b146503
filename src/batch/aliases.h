/*
 * aliases.h
 *		The names under which a view's state knows database objects.
 *
 * State is compared by its bytes, so a regclass must be stored alike before and
 * after its table is renamed, dropped or restored.  Each view therefore gives an
 * object an alias when it first meets it, which is the object's name at that time.
 * If orders is renamed to old_orders and another table takes its name, the first
 * remains "public.orders" to the view, and the second becomes "public.orders#2".
 */
#ifndef WEIR_BATCH_ALIASES_H
#define WEIR_BATCH_ALIASES_H

/* Between these two, values are encoded with that view's aliases.  An abort ends it too. */
extern void weir_aliases_begin(int64 view_id);
extern void weir_aliases_end(void);

/*
 * At other times these go by names alone.
 * type is regclass or one of its like.  They return NULL and InvalidOid for none.
 */
extern const char *weir_alias_of(Oid type, Oid object);
extern Oid weir_alias_find(Oid type, const char *alias);

/* Has the next save tie a restored view's aliases to their objects, before any is renamed. */
extern void weir_aliases_load(int64 view_id);

/* Stores the aliases that this transaction has given out.  Not in a subtransaction. */
extern void weir_aliases_save(int64 view_id);

extern void weir_aliases_drop(int64 view_id);

#endif
