/* Typed members of a row's tree. One that is absent or null is unknown; a wrong one is damage. */
#ifndef JOULES_RECORD_READ_MEMBERS_H
#define JOULES_RECORD_READ_MEMBERS_H

#include "record/read/parse.h"

#include <jansson.h>

/* Sets the parser's problem, unless it has one. */
void member_fault(struct parser *parser, const char *key, const char *fault);

/* A number that is not negative: every figure but a training metric is one. */
double value_figure(struct parser *parser, const json_t *value, const char *key);
double member_figure(struct parser *parser, const json_t *object, const char *key);
double member_needed(struct parser *parser, const json_t *object, const char *key);
int member_int(const json_t *object, const char *key);
bool member_bool(const json_t *object, const char *key, bool otherwise);
const char *member_string(const json_t *object, const char *key);
/* A window's or a phase's. `bench` names them after commands, whose secrets older records hold. */
const char *member_name(struct parser *parser);
double member_stamp(const json_t *object);
unsigned member_throttles(const json_t *object);

/* `key` names the energy. The powers, the bound and the duration are beside it. */
joules_result member_energy(struct parser *parser, const json_t *object, const char *key);

/* A device's `id`, or `uuid` as matcha has it. */
const char *member_identity(const json_t *entry);

/* The record's device with this identity, else its GPU with this `idx`, else `likely`; or the
 * count. */
size_t device_of(const struct record *record, const json_t *entry, size_t likely);

#endif
