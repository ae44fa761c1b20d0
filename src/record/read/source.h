/* A file of rows, and its lines. Any number of readers can be at different places in it. */
#ifndef JOULES_RECORD_READ_SOURCE_H
#define JOULES_RECORD_READ_SOURCE_H

#include "record/read/records.h"

#include <sys/types.h>

enum { DAMAGE_NAMED = 10 };

struct source_file {
    struct records *records;
    const char *path;
    bool named; /* By the user, rather than found in a directory. */
    int fd;     /* -1 if it is opened for each read, because there are too many files. */
    dev_t device;
    ino_t inode;
    off_t size;  /* When it was found. What is appended later is not read. */
    off_t first; /* Not 0 where several sources are parts of one file, and share its descriptor. */
    uint64_t damaged[DAMAGE_NAMED];
    size_t damaged_count;
    struct part **parts;
    size_t part_count;
    size_t last_run; /* From 1, while runs are being numbered. */
};

struct sources {
    struct source_file **items;
    size_t count;
};

/* Lists each file once. A pipe is copied to a temporary file. */
bool sources_find(struct sources *sources, struct records *records, char *const *paths,
                  struct text *why);
void sources_close(struct sources *sources);

struct position {
    off_t offset;
    uint64_t line; /* From 1. */
};

/* Without a byte order mark or the blanks around it, and with no NUL of its own at the end. */
struct line {
    const char *bytes;
    size_t length;
    struct position at;
    bool finished; /* It ends with a newline. */
};

/* Set `source` and `next`, and zero the rest. Both may be changed between lines. */
struct lines {
    struct source_file *source;
    struct position next;
    int error; /* An errno, or for a line E2BIG if too long and EMSGSIZE if it has too many marks.
                */
    char *buffer;
    size_t capacity, length;
    off_t buffer_offset;
    const struct source_file *buffered;
};

/* Gives the next line that is not blank. False at the end, or on an error. */
bool lines_next(struct lines *lines, struct line *line);
void lines_free(struct lines *lines);

/* Warns that a line is skipped, once however often it is read. */
void source_skip(struct source_file *source, const struct line *line, const char *problem);

#endif
