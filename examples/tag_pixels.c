/* Tags raw pixels with ONNX Runtime and a bundle, and nothing else.
 *
 *   cc tag_pixels.c -I FOLDER_OF_onnxruntime_c_api.h -L PREFIX/lib -lonnxruntime -o tag_pixels
 *   ./tag_pixels bundle/album.int8.onnx < pixels.rgb
 *
 * Standard input holds frames of side × side RGB bytes, row by row: the whole picture, scaled with antialiasing to the
 * model's side (224 for the starter). Each frame gives one line of tab-separated "label=score".
 */
#define _POSIX_C_SOURCE 200809L
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtApi *ort;

static void check(OrtStatus *status) {
  if (!status) return;
  fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
  exit(1);
}

/* The export stores the manifest's labels and thresholds in the model too, so no JSON parser is needed. */
static char *metadata(OrtSession *session, const char *key) {
  OrtAllocator *allocator;
  OrtModelMetadata *all;
  char *value;
  check(ort->GetAllocatorWithDefaultOptions(&allocator));
  check(ort->SessionGetModelMetadata(session, &all));
  check(ort->ModelMetadataLookupCustomMetadataMap(all, allocator, key, &value));
  ort->ReleaseModelMetadata(all);
  if (!value || !*value) {
    fprintf(stderr, "The model has no %s: it is not a bundle's tagger.\n", key);
    exit(1);
  }
  return value;
}

static void print_tags(const float *scores, const char *labels, char *thresholds) {
  for (const char *separator = ""; *labels; scores++) {
    int length = (int)strcspn(labels, "\n");
    if (*scores >= strtod(thresholds, &thresholds)) {
      printf("%s%.*s=%.6f", separator, length, labels, *scores);
      separator = "\t";
    }
    labels += length + (labels[length] != '\0');
  }
  putchar('\n');
  fflush(stdout);
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "Usage: %s MODEL.onnx < pixels.rgb\n", argv[0]);
    return 2;
  }
  setenv("ORT_DISABLE_TELEMETRY", "1", 1); /* Before the first call: the API's own switch comes too late. */
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);

  OrtEnv *environment;
  OrtSessionOptions *options;
  OrtSession *session;
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "tagger", &environment));
  check(ort->DisableTelemetryEvents(environment));
  check(ort->CreateSessionOptions(&options));
  check(ort->SetIntraOpNumThreads(options, 1));
  check(ort->CreateSession(environment, argv[1], options, &session));
  char *labels = metadata(session, "labels"), *thresholds = metadata(session, "thresholds");

  OrtTypeInfo *type;
  const OrtTensorTypeAndShapeInfo *tensor;
  int64_t shape[4];
  check(ort->SessionGetInputTypeInfo(session, 0, &type));
  check(ort->CastTypeInfoToTensorInfo(type, &tensor));
  check(ort->GetDimensions(tensor, shape, 4));
  ort->ReleaseTypeInfo(type);
  shape[0] = 1;

  OrtAllocator *allocator;
  OrtValue *input;
  void *pixels;
  check(ort->GetAllocatorWithDefaultOptions(&allocator));
  check(ort->CreateTensorAsOrtValue(allocator, shape, 4, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, &input));
  check(ort->GetTensorMutableData(input, &pixels));

  const char *input_name = "pixels", *output_name = "probabilities";
  size_t bytes = (size_t)(shape[1] * shape[2] * shape[3]), got;
  while ((got = fread(pixels, 1, bytes, stdin)) == bytes) {
    OrtValue *output = NULL;
    void *scores;
    check(ort->Run(session, NULL, &input_name, (const OrtValue *const *)&input, 1, &output_name, 1, &output));
    check(ort->GetTensorMutableData(output, &scores));
    print_tags(scores, labels, thresholds);
    ort->ReleaseValue(output);
  }
  if (got) fprintf(stderr, "The last frame has %zu bytes, not %zu.\n", got, bytes);

  check(ort->AllocatorFree(allocator, labels));
  check(ort->AllocatorFree(allocator, thresholds));
  ort->ReleaseValue(input);
  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(options);
  ort->ReleaseEnv(environment);
  return got != 0;
}
