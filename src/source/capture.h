/*
 * capture.h
 *		Learns of the changes to followed tables.
 */
#ifndef WEIR_SOURCE_CAPTURE_H
#define WEIR_SOURCE_CAPTURE_H

/* A row trigger is named this, and then its log's id. */
#define WEIR_ROW_TRIGGER_PREFIX "weir_follow_"

extern void weir_capture_install_hook(void);

#endif
