/*
 * locale.h
 *		What a view's results and state owe to the collations of its database.
 */
#ifndef WEIR_PLAN_LOCALE_H
#define WEIR_PLAN_LOCALE_H

#include "operator/node.h"

/*
 * One line for each thing that the view depends on, each ending in a newline:
 *
 *		the order of collation "default": ICU en-us, version 153.120
 *
 * The versions are the libraries' own, or else those that the catalogs have on record.
 */
extern char *weir_locale_describe(const ViewPlan *plan, bool on_record);

/* Says in a clause what differs between two descriptions; NULL if nothing that is in both. */
extern char *weir_locale_difference(const char *then, const char *now);

#endif
