/* Classifies Fashion-MNIST images with the object that `fashion_mnist --emit model.o` wrote:
 *
 *     cc -I. main.c model.o -lm
 *     gzip -dc t10k-images-idx3-ubyte.gz | ./a.out
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

enum { PIXELS = 28 * 28, CLASSES = 10, BATCH = 64 };

static const char* const names[CLASSES] = {"T-shirt", "trousers",  "pullover", "dress",
                                           "coat",    "sandal",    "shirt",    "sneaker",
                                           "bag",     "ankle boot"};

static int fail(const char* problem) {
  fprintf(stderr, "error: %s\n", problem);
  return 1;
}

static int print_classes(const uint8_t* images, int64_t count) {
  float scores[BATCH][CLASSES];
  void* workspace = malloc(model_forward_workspace_bytes(count));
  const int status = model_forward(images, scores[0], count, workspace);
  free(workspace);
  for (int64_t image = 0; status == GRADFUSE_OK && image < count; ++image) {
    int best = 0;
    for (int kind = 1; kind < CLASSES; ++kind) {
      if (scores[image][kind] > scores[image][best]) best = kind;
    }
    printf("%d %s\n", best, names[best]);
  }
  return status;
}

int main(void) {
  /* An IDX header has the type, the rank, and each size in four bytes from the highest. */
  uint8_t header[16];
  if (fread(header, sizeof header, 1, stdin) != 1 || memcmp(header, "\0\0\x08\x03", 4) != 0 ||
      memcmp(header + 8, "\0\0\0\x1c\0\0\0\x1c", 8) != 0)
    return fail("the input must be an IDX file of 28 by 28 images, and not gzipped");
  size_t left = 0;
  for (int i = 4; i < 8; ++i) left = left << 8 | header[i];

  static uint8_t images[BATCH * PIXELS];
  while (left > 0) {
    const size_t count = left < BATCH ? left : BATCH;
    if (fread(images, PIXELS, count, stdin) != count) return fail("the input is truncated");
    if (print_classes(images, (int64_t)count) != GRADFUSE_OK)
      return fail("the model could not run");
    left -= count;
  }
  return 0;
}
