/*
 * send.h
 *		weir.send().
 */
#ifndef WEIR_JSON_SEND_H
#define WEIR_JSON_SEND_H

extern void weir_send_install_hook(void);

#endif
