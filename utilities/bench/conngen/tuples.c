/* SPDX-License-Identifier: Apache-2.0 */

#include "tuples.h"

#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Maps 'file_name' as 'tuples', for the life of the process.  Exits on
 * error. */
void
tuples_load(struct tuples *tuples, const char *file_name)
{
    int fd = open(file_name, O_RDONLY);
    struct stat s;

    if (fd < 0 || fstat(fd, &s)) {
        err(EXIT_FAILURE, "%s", file_name);
    }

    size_t size = (size_t) s.st_size;
    if (!size || size % sizeof(struct tuple)) {
        errx(EXIT_FAILURE, "%s: %zu bytes is not one or more %zu-byte tuples",
             file_name, size, sizeof(struct tuple));
    }

    tuples->n = size / sizeof(struct tuple);
    tuples->array = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE,
                         fd, 0);
    tuples->seq_used = mmap(NULL, tuples->n * sizeof *tuples->seq_used,
                            PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (tuples->array == MAP_FAILED || tuples->seq_used == MAP_FAILED) {
        err(EXIT_FAILURE, "%s", file_name);
    }
    close(fd);
}
