/*
 * space.c
 *		Gives each operator's spaces their numbers, by the view's manifest.
 */
#include "postgres.h"

#include "state/store_internal.h"

ManifestEntry *
weir_store_entry(const Store *store, int node)
{
	Assert(node >= 0 && node < store->manifest->nentries);
	return store->manifest->entries[node];
}

static uint32
new_number(ManifestEntry *entry)
{
	if (entry->next_serial >= (1 << WEIR_SPACE_BITS) / WEIR_MAX_OWNERS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("continuous view has been changed too many times"),
				errhint("Compute it again with weir.rebuild()."));
	return entry->next_serial++ * WEIR_MAX_OWNERS + entry->owner;
}

static NamedSpace *
name_space(ManifestEntry *entry, const char *name)
{
	NamedSpace *named;
	ListCell *cell;

	foreach(cell, entry->spaces)
		if (strcmp(((NamedSpace *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	named = palloc0(sizeof(NamedSpace));
	named->name = pstrdup(name);
	named->number = new_number(entry);
	entry->spaces = lappend(entry->spaces, named);
	entry->differs = true;
	return named;
}

Space *
weir_store_space(Store *store, int node, const char *name, const RowFormat *key)
{
	NamedSpace *named = name_space(weir_store_entry(store, node), name);
	Space *space = palloc0(sizeof(Space));

	Assert(!named->used);
	named->used = true;
	space->store = store;
	space->number = named->number;
	space->entry = weir_store_entry(store, node);
	space->named = named;
	space->format = key && !weir_row_format_is_exact(key) ? key : NULL;
	space->key = key;
	store->spaces = lappend(store->spaces, space);
	return space;
}

void
weir_store_abandon(Space *space)
{
	space->number = space->named->number = new_number(space->entry);
	space->store->epoch++;
}

Store *
weir_space_store(const Space *space)
{
	return space->store;
}

uint32
weir_space_number(const Space *space)
{
	return space->number;
}

void
weir_space_set_check(Space *space, SpaceCheck check)
{
	space->check = check;
}

const Space *
weir_store_find_space(const Store *store, uint32 number)
{
	ListCell *cell;

	foreach(cell, store->spaces)
		if (((Space *) lfirst(cell))->number == number)
			return lfirst(cell);
	return NULL;
}
