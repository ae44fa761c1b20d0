/* The files that were given, and their lines. Many readers can be in one file at a time. */
#ifndef JOULES_RECORD_READ_FILES_H
#define JOULES_RECORD_READ_FILES_H

#include "record/read/records.h"

#include <sys/types.h>

/* A line's values are counted by its commas and opening brackets. Each takes memory to parse. */
enum { LINE_LIMIT_MIB = 16, LINE_LIMIT_VALUES = 500000, DAMAGE_NAMED = 10 };

struct record_file {
    struct records *records;
    const char *path;
    bool named; /* By the user, rather than found in a directory. */
    int fd;     /* -1 if it is opened for each read, because there are too many files. */
    dev_t device;
    ino_t inode;
    off_t size;  /* When it was found. What is appended later is not read. */
    off_t first; /* Not 0 where it follows another in a temporary file, and shares its `fd`. */
    bool is_log; /* Of nvidia-smi. It has been turned into a record, in a temporary file. */
    uint64_t damaged_lines[DAMAGE_NAMED + 1];
    size_t damaged_count;
    size_t last_run; /* From 1, while runs are being numbered. */
};

/* Adds each file to `found`, once. A pipe is copied to a temporary file. */
bool files_find(struct records *records, char *const *paths, struct text *why);
void files_close(struct records *records);

struct file_position {
    off_t offset;
    uint64_t line; /* From 1. */
};

/* It has no byte order mark and no blanks around it. A newline or a NUL comes after it. */
struct file_line {
    const char *bytes;
    size_t length;
    struct record_file *file;
    struct file_position at;
    bool finished; /* It ends with a newline. */
};

/* Set the first three members, and zero the rest. `file` and `next` may change between lines. */
struct file_lines {
    struct pool *pool;
    struct record_file *file;
    struct file_position next;
    int error; /* An errno. A line that is past a limit gives E2BIG or EMSGSIZE. */
    char *buffer;
    size_t capacity, length;
    off_t buffer_offset;
    const struct record_file *buffered;
};

/* Gives the next line that is not blank. False at the end, or on an error. */
bool lines_next(struct file_lines *lines, struct file_line *line);

/* Warns that a line is skipped, once however often it is read. */
void file_skip_line(const struct file_line *line, const char *problem);

#endif
