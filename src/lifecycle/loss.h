/*
 * loss.h
 *		Tells the user, in numbers, what a change of a view would lose or leaves out.
 */
#ifndef WEIR_LIFECYCLE_LOSS_H
#define WEIR_LIFECYCLE_LOSS_H

#include "lifecycle/carry.h"
#include "lifecycle/restart.h"

/* lost is the changed view or one of its readers.  carry is NULL for weir.rebuild(). */
extern void weir_loss_refuse(const Start *lost, const Start *changed, const Carry *carry)
	__attribute__((noreturn, cold));

/* These give notices, if there is anything to say. */
extern void weir_loss_report_restart(const Start *start);
extern void weir_loss_report_carry(const Start *start, const ViewPlan *plan, const Carry *carry);
extern void weir_loss_report_settings(const ViewDefinition *view, List *held);

#endif
