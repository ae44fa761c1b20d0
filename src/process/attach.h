/*
 * --pid: a job that is already running, which we only ever look at. A call that fails has said why.
 * The calls come in this order, and the last three accept NULL.
 */
#ifndef JOULES_PROCESS_ATTACH_H
#define JOULES_PROCESS_ATTACH_H

#include "base/duration.h"
#include "base/text.h"
#include "joules.h"

/* How often attachment_goes_on() and attachment_choose() are to be called. */
#define ATTACHMENT_POLL_NS (10 * NS_PER_MS)

enum gpu_choice { GPUS_AWAITED, GPUS_CHOSEN, GPUS_REFUSED };

/* Puts the process and its command in the config. A process has one attachment. NULL on failure. */
struct attachment *attachment_new(uint64_t pid, joules_config *config);

/* Until the job's GPUs are known and in the config, it is to be called again. */
enum gpu_choice attachment_choose(struct attachment *attachment, joules_config *config,
                                  struct text *messages);

/* Gives the meter its warnings of what is unknown, for the terminal and the record. */
void attachment_start(struct attachment *attachment, joules_meter *meter);

/* False once the process has ended. Warns if it has taken up a GPU that is not measured. */
bool attachment_goes_on(struct attachment *attachment, joules_meter *meter);

void attachment_close(struct attachment *attachment);

#endif
