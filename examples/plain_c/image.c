/* Classifies a picture with an ImageNet model, such as ResNet-50, that has a free batch size:
 *
 *     gradfuse emit resnet50.onnx resnet.o
 *     cc -I. image.c resnet.o -lm
 *     convert photo.jpg -resize 224x224^ -gravity center -extent 224x224 -strip ppm:- | ./a.out
 */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "resnet.h"

enum { PIXELS = 224 * 224, CLASSES = 1000 };

/* Of red, green and blue in the images that such models are trained on. */
static const float means[3] = {0.485F, 0.456F, 0.406F}, deviations[3] = {0.229F, 0.224F, 0.225F};

static int fail(const char* problem) {
  fprintf(stderr, "error: %s\n", problem);
  return 1;
}

int main(void) {
  static uint8_t pixels[PIXELS][3];
  int header_bytes = 0;
  if (scanf("P6 224 224 255%n", &header_bytes) != 0 || header_bytes == 0 || getchar() != '\n' ||
      fread(pixels, sizeof pixels, 1, stdin) != 1)
    return fail("the input must be a binary PPM image of 224 by 224 pixels, with no comments");

  static float image[3][PIXELS], scores[CLASSES];
  for (int colour = 0; colour < 3; ++colour) {
    for (int i = 0; i < PIXELS; ++i)
      image[colour][i] = ((float)pixels[i][colour] / 255 - means[colour]) / deviations[colour];
  }
  void* workspace = malloc(resnet_forward_workspace_bytes(1));
  const int status = resnet_forward(image[0], scores, 1, workspace);
  free(workspace);
  if (status != GRADFUSE_OK) return fail("the model could not run");

  int best = 0;
  for (int kind = 1; kind < CLASSES; ++kind) {
    if (scores[kind] > scores[best]) best = kind;
  }
  float total = 0;
  for (int kind = 0; kind < CLASSES; ++kind) total += expf(scores[kind] - scores[best]);
  printf("class %d, with a probability of %.4f\n", best, 1 / total);
  return 0;
}
