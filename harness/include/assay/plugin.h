// The plugin ABI: how a shared object offers kernels, references and devices. A plugin links to nothing of assay's.
// Every struct starts with its own size and grows only at its end. In every field, zero or NULL is the default.
#ifndef ASSAY_PLUGIN_H
#define ASSAY_PLUGIN_H

#include <assay/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ASSAY_ABI_VERSION 1
#define ASSAY_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

// How a kernel departs from the default accuracy rules. It is judged by this, and the reports show it.
typedef struct assay_contract {
    size_t size;
    int accumulator_bits; // significand digits of the accumulator: 11 for f16
    int input_bits;       // significand digits kept of each input: 11 for TF32
    double ulps;          // error of a function, in ulps of the compute type
    bool flushes_subnormals;
    bool winograd;
    bool nondeterministic;
    bool default_stream_only;
    double absolute_error;  // that any element may have beside its bound
    double output_ulps;     // likewise, in ulps of the output's own dtype
    bool ignores_nan;       // a maximum or minimum passes over NaN, as fmax does
    bool saturates;         // an integer result stops at the end of its range
    bool rounds_twice;      // it rounds to the output's dtype before its last step, such as adding a bias
    bool sums_in_sequence;  // one running sum takes all the terms of a sum or mean, so a very long one drifts
    int promotion_interval; // the terms after which a narrow accumulator is added into an f32 and starts again
} assay_contract;

// What `prepare` hands to `run` and `release`.
typedef struct assay_plan {
    size_t size;
    void *data;
    size_t workspace_bytes;
} assay_plan;

typedef struct assay_kernel {
    size_t size;
    const char *op;
    unsigned dtypes; // a set such as ASSAY_FLOATS; 0 for all that the op has, but for a cast only ASSAY_EVERY_DTYPE
    // Only enqueues the work on `call->stream`. It is called many times for one `prepare`, with changing values.
    assay_status (*run)(const assay_call *call, assay_error *error);
    const void *data;
    // Returns ASSAY_UNSUPPORTED with a reason for a valid call that the kernel does not take. It may look at
    // addresses but not through them.
    assay_status (*supports)(const assay_call *call, assay_error *error);
    // Untimed set-up for these shapes, strides and addresses. It may return ASSAY_UNSUPPORTED too.
    assay_status (*prepare)(const assay_call *call, assay_plan *plan, assay_error *error);
    void (*release)(const assay_call *call);
    const assay_contract *contract;
    // The common limits, stated so that they need no `supports`. Each holds for every operand.
    bool contiguous;
    int alignment; // of `data`, in bytes
    int multiple;  // of every extent
    // For a kernel that cannot choose where its results go: enqueues their copy to the outputs. It follows each `run`,
    // and is not timed.
    assay_status (*collect)(const assay_call *call, assay_error *error);
    unsigned omitted_outputs; // a bit for each optional output that it does not give; it gets NULL for those
} assay_kernel;

// One small elementwise op of a batch: out[i] = operation(a[i % period[0]], b[i % period[1]]) for i below `count`.
// An operation of one argument has that as both.
typedef struct assay_step {
    size_t size;
    assay_operation operation;
    assay_dtype dtype;
    int32_t count, period[2];
    // It continues the chain of the step before it. Chains share no memory that any of them writes. Within a chain,
    // element i of a step may depend on element i of earlier steps, and on no other.
    bool follows;
    void *out;
    const void *inputs[2];
    double alpha, beta;
} assay_step;

#define ASSAY_MAX_STEPS 64
#define ASSAY_MAX_STEP_ELEMENTS 65536

typedef struct assay_backend {
    size_t size;
    const char *name;
    const char *device; // the kind that it runs on: "cpu", "cuda", "hip", "emu32", ...
    // A call goes to the first kernel that has its op and dtype and supports it.
    const assay_kernel *kernels;
    int kernel_count;
    bool validates; // it is handed invalid calls too, and must refuse them in `supports`, `prepare` or `run`
    assay_status (*open)(const assay_device_facts *device, void **context, assay_error *error);
    void (*close)(void *context);
    void (*version)(void *context, char *text, size_t capacity); // of the library or instruction set in use
    // Enqueues some milliseconds of multiply-adds on registers, at the best rate that the backend's instructions
    // reach for `call->dtype`, and says how many flops that is. The call has no operands, and a workspace of 4 KiB.
    assay_status (*burn)(const assay_call *call, double *flops, assay_error *error);
    // Enqueues up to ASSAY_MAX_STEPS steps as one launch, each with the bits that the backend's kernel for its op
    // gives. The call has no operands.
    assay_status (*run_batch)(const assay_call *call, const assay_step *steps, int count, assay_error *error);
} assay_backend;

// An element, widened: `integer` for the integer dtypes and bool, `real` for the others.
typedef union assay_value {
    double real;
    int64_t integer;
} assay_value;

#define ASSAY_MAX_FIGURES 6

// The true values of a range of one output, in row-major order. The arrays come zeroed, except `value`.
typedef struct assay_truth {
    size_t size;
    int output;
    int64_t first, count;
    assay_value *value; // not yet rounded to the output's dtype
    // The rest is NULL for the ops that are bit-exact.
    double *residual; // what `value` lacks of a result that is wider than f64
    double *scale;    // what the op's bound is relative to; for a sum, the magnitudes of its finite terms, added up
    double *terms;    // the number of terms in a sum, or the length of a normalised row
    bool winograd;    // asks conv2d for the scale of a Winograd transform
    double *figures[ASSAY_MAX_FIGURES]; // what else the output's own bound needs: as many as its `figure_count`
    bool values_only;                   // nothing is judged, so a reference may spare itself what only bounds need
} assay_truth;

// The oracle of an op. Its calls are valid and their tensors are in host memory. Outputs have a shape but no data.
typedef struct assay_reference {
    size_t size;
    const char *op;
    // Called from many threads at once, for different ranges.
    void (*evaluate)(const assay_call *call, const assay_truth *truth);
    const void *data;
    // Whether the op's semantics leave room for `got`, an element that differs from the true value.
    bool (*allows)(const assay_call *call, int output, int64_t element, assay_value got);
    // Work that all ranges share, for one set of input values. The result reaches the others as `call->plan`.
    assay_status (*prepare)(const assay_call *call, assay_plan *plan, assay_error *error);
    void (*release)(const assay_call *call);
} assay_reference;

#define ASSAY_MAX_INPUTS 8
#define ASSAY_MAX_OUTPUTS 4
#define ASSAY_MAX_ATTRIBUTES 8
#define ASSAY_MAX_LISTED 16 // in an `input_list` or an `attribute_list`

typedef enum assay_role {
    ASSAY_OPTIONAL = 1,      // a call may leave it out, and a kernel then gets NULL
    ASSAY_IN_PLACE = 2,      // an output may be exactly this input
    ASSAY_INDICES = 4,       // its values index the first input's `axis`
    ASSAY_STRUCTURED = 8,    // its values must have a form, as offsets must rise: see `draw` and `validate_values`
    ASSAY_FOLLOWS_CALL = 16, // it has the call's dtype, unless the case names one of its `dtypes`
    ASSAY_IMPLIED = 32,      // a case line may leave it out, and it then has the shape that the signature gives it
    ASSAY_SAVED = 64         // it holds the output of the same name that the op's `forward` gives for the other inputs
} assay_role;

typedef struct assay_operand {
    const char *name;
    unsigned roles;
    unsigned dtypes;   // those that it may have; 0 for the call's own. An op's `infer` decides for its outputs
    assay_dtype dtype; // the one of them that it has unless the case names another
} assay_operand;

// How an attribute is written in a case line.
typedef enum assay_syntax { ASSAY_LIST, ASSAY_INTEGER, ASSAY_FLAG, ASSAY_REAL, ASSAY_DTYPE, ASSAY_TEXT } assay_syntax;

typedef struct assay_parameter {
    const char *name;
    assay_syntax syntax;
    const char *fallback; // the default, as a case line would spell it; NULL where there is none
    bool required;
} assay_parameter;

// What an op says of an output. It comes as a scalar of the call's dtype.
typedef struct assay_shape {
    int rank; // -1 for an output that this call does not have
    int64_t extent[ASSAY_MAX_RANK];
    assay_dtype dtype;
    unsigned other_dtypes; // that a caller may choose in its place
} assay_shape;

// The bound on an output's error. docs/judge.md gives each formula, and what it needs as `scale` and `terms`.
typedef enum assay_accuracy {
    ASSAY_EXACT,
    ASSAY_ULPS,
    ASSAY_SUM,
    ASSAY_MEAN,
    ASSAY_SOFTMAX,
    ASSAY_LAYERNORM,
    ASSAY_SIGMOID,
    ASSAY_GELU,
    ASSAY_EMPIRICAL, // `scale` is the bound itself, which the reference has measured; the reports say so
    ASSAY_CARRIED,   // `scale` is the bound itself, which the reference has carried through the op's steps
    ASSAY_JOINT      // the output has several right answers, and only the op's `accepts` judges it
} assay_accuracy;

// The ways to draw inputs, as a set. docs/cases.md describes them.
typedef enum assay_fill {
    ASSAY_FILL_SIGNED = 1 << 0,
    ASSAY_FILL_INTEGERS = 1 << 1,
    ASSAY_FILL_PAIRED = 1 << 2,
    ASSAY_FILL_LARGE = 1 << 3,
    ASSAY_FILL_OFFSET = 1 << 4,
    ASSAY_FILL_SPREAD = 1 << 5,
    ASSAY_FILL_WIDE = 1 << 6,
    ASSAY_FILL_EVERY = 1 << 7,
    ASSAY_FILL_HALFWAY = 1 << 8,
    ASSAY_FILL_NEGATIVE = 1 << 9,
    ASSAY_FILL_POSITIVE = 1 << 10,
    ASSAY_FILL_TIES = 1 << 11,
    ASSAY_FILL_PEAK = 1 << 12,
    ASSAY_FILL_TROUGH = 1 << 13,
    ASSAY_FILL_SPECIAL = 1 << 14,
    ASSAY_FILL_SCALED = 1 << 15,
    ASSAY_FILL_CONSTANT = 1 << 16,
    ASSAY_FILL_SHARP = 1 << 17,
    ASSAY_FILL_EVEN = 1 << 18,
    ASSAY_FILL_NEEDLE = 1 << 19
} assay_fill;

// The arithmetic that a kernel may use for one output, by the call's dtype and the kernel's contract.
typedef struct assay_precision {
    size_t size;
    assay_dtype dtype, output_dtype;
    const assay_contract *contract; // never NULL
    double roundoff;                // of the accumulator, as are the next two
    double smallest_normal, highest;
    double input_error; // of a product, relative, where only some bits of the inputs are kept
    assay_fill fill;    // that drew the elements of each row independently; 0 for any other values
} assay_precision;

// What the reference has said of one element, in an assay_truth.
typedef struct assay_expected {
    double value, residual, scale, terms;
    double figures[ASSAY_MAX_FIGURES];
} assay_expected;

#define ASSAY_ANY_VALUE (-1.0)

// The bound of one output: one of the accuracies, or a formula of the op's own.
typedef struct assay_bound {
    size_t size;
    assay_accuracy accuracy;
    double ulps; // of the accumulator, which are added
    // How far an element may lie from its true value before it is rounded. ASSAY_ANY_VALUE leaves it open.
    double (*limit)(const assay_precision *precision, const assay_expected *expected);
    // The magnitude that an element has unless terms cancel. Reports give errors relative to it. It is optional.
    double (*usual_magnitude)(const assay_expected *expected);
    int figure_count;
    // The root mean square of the shares of their limits that the elements use may be at most this. 0 is for 1.
    double mean_share;
} assay_bound;

// A cheap test of every element of an output that is compared only on a sample.
typedef struct assay_screening {
    size_t size;
    int output;
    const DLTensor *got; // the kernel's output, dense
    const assay_precision *precision;
    uint64_t seed;
    // Adds a row-major range of elements to the sample. Any thread may call it.
    void (*suspect)(struct assay_screening *self, int64_t first, int64_t count);
    bool covers_all; // set by the op, if a wrong element anywhere would have been suspected
} assay_screening;

typedef struct assay_op {
    size_t size;
    const char *name;
    const char *family;                                                 // the heading that its timings stand under
    assay_operand inputs[ASSAY_MAX_INPUTS], outputs[ASSAY_MAX_OUTPUTS]; // a NULL name ends each list
    assay_parameter attributes[ASSAY_MAX_ATTRIBUTES];
    unsigned dtypes;
    // The shape rule: refuses the inputs and attributes, or describes each output. The call has no outputs yet. An op
    // whose signature says it all needs none.
    assay_status (*infer)(const assay_call *call, assay_shape *outputs, assay_error *error);
    assay_accuracy accuracy;
    double ulps; // for ASSAY_ULPS
    unsigned fills;
    const char *example; // the operands and attributes of a small valid call

    // The rest is optional.
    // Spells out short forms, and defaults that depend on the inputs. An absent attribute has a NULL name.
    void (*complete)(const assay_call *call, assay_attribute *attributes);
    // `bytes` comes as every operand moved once, and `flops` as one for each output element. It may read an input that
    // is ASSAY_STRUCTURED where its `data` is not NULL.
    void (*cost)(const assay_call *call, double *bytes, double *flops);
    // A bit for each axis along which an input's elements combine, or -1 for an input that has no such rows.
    int (*row_axes)(const assay_call *call, int input);
    const char *synonym;
    const char *cases; // suite lines that run when the user names no others; the default is the example
    // Changes the inputs, in host memory, after a fill has drawn them: for an op that needs values of its own.
    assay_status (*draw)(const assay_call *call, uint64_t seed, assay_error *error);
    const void *data; // reaches the op's functions as `call->data`
    unsigned ranks;   // those that an input may have, as a set such as ASSAY_ONLY(1) | ASSAY_ONLY(2); 0 for all
    // The axes that a signature writes as [...] broadcast, where else they must be the same in all inputs. An op of the
    // family "elementwise" with neither a signature nor a shape rule has only such axes, in its outputs too.
    bool broadcasts;

    // The shapes, with named extents, as in "x=[...]xN weight=N -> out=[...]xN; x over N". docs/plugins.md has the
    // grammar. It stands in for `infer` and `row_axes` where those are NULL.
    const char *signature;
    // In place of `inputs` and `attributes`, for an op that has more than those hold. A NULL name ends each list.
    const assay_operand *input_list;
    const assay_parameter *attribute_list;
    const assay_bound *bounds[ASSAY_MAX_OUTPUTS]; // NULL leaves an output to `accuracy` and `ulps`
    // Judges a kernel's outputs together, once each has met its bound: ASSAY_OK, or ASSAY_INVALID with what is wrong.
    // All operands are in host memory.
    assay_status (*accepts)(const assay_call *call, assay_error *error);
    // Refuses, with a category, bad values in the inputs that are ASSAY_STRUCTURED. It may read only those, and only
    // where `data` is not NULL: a case line lists the values of some, and the others are not drawn yet.
    assay_status (*validate_values)(const assay_call *call, assay_error *error);
    // A call of more flops than this is compared on a seeded sample that costs about as many; 0 for never.
    double sampled_from;
    assay_status (*screen)(const assay_call *call, assay_screening *screening, assay_error *error);
    // What a NaN input counts as under the contract `ignores_nan`: -INFINITY for a maximum. 0 where that has no
    // meaning.
    double ignored_nan;
    // Makes what only the op can of a fill, such as `needle` from inputs that are drawn as `signed`. It follows `draw`,
    // and sees the values that the case line lists.
    void (*finish_fill)(const assay_call *call, assay_fill fill, uint64_t seed);
    const char *forward; // of a backward op that has ASSAY_SAVED inputs; its attributes are the same
    // What `draw` makes of the floats is valid in any order, and of the integers in any call. So a timing draws once.
    bool rotates_floats;
} assay_op;

typedef enum assay_direction { ASSAY_TO_DEVICE, ASSAY_TO_HOST, ASSAY_WITHIN_DEVICE } assay_direction;

// A block of device memory.
typedef struct assay_block {
    size_t size;
    void *memory; // 256-byte aligned
    size_t bytes; // at least as many as were asked for
    bool fenced;  // the bytes just before and just after it are unmapped
    void *handle; // the device's own
} assay_block;

// A kind of device. Each open device has one stream. `copy`, `set`, `hold`, `evict` and `mark` enqueue on it.
typedef struct assay_device {
    size_t size;
    const char *kind;
    DLDeviceType type; // kDLCPU says that the host can address its memory, and that untouched pages cost nothing
    bool emulated;     // its speed means nothing

    // ASSAY_DEVICE_ABSENT when there is no such device, ASSAY_DEVICE_FAULT when there is one that cannot be used.
    assay_status (*open)(int index, void **context, assay_device_facts *facts, assay_error *error);
    void (*close)(void *context);
    void *(*stream)(void *context);
    int64_t (*available_bytes)(void *context);

    assay_status (*allocate)(void *context, size_t bytes, assay_block *block, assay_error *error);
    void (*release)(void *context, const assay_block *block);
    assay_status (*copy)(void *context, void *to, const void *from, size_t bytes, assay_direction direction,
                         assay_error *error);
    assay_status (*set)(void *context, void *to, int byte, size_t bytes, assay_error *error);
    // Waits for the stream, or for every stream of the device, and reports any fault of the work on it.
    assay_status (*synchronize)(void *context, bool every_stream, assay_error *error);

    // Records the time at which the stream gets here, as mark 0 or 1.
    assay_status (*mark)(void *context, int which, assay_error *error);
    // The seconds from mark 0 to mark 1, after a `synchronize`.
    assay_status (*elapsed)(void *context, double *seconds, assay_error *error);

    // The rest is optional.
    assay_status (*evict)(void *context, assay_error *error); // leaves the caches cold and clean
    // Stalls the stream until `resume`, or for `seconds` at most. `resume` first gives any work that went to other
    // streams the time to run.
    assay_status (*hold)(void *context, double seconds, assay_error *error);
    void (*resume)(void *context);
    // Page-locks host memory, so that copies of it do not make the host wait.
    bool (*pin)(void *context, void *memory, size_t bytes);
    void (*unpin)(void *context, void *memory);
    void (*reseed)(void *context, uint64_t seed); // fixes the order in which the next work is scheduled
    void (*attach)(void *context);                // makes it the current device of the calling thread
} assay_device;

typedef struct assay_plugin {
    size_t size;
    int abi_version;
    const assay_backend *backends;
    int backend_count;
    const assay_device *devices;
    int device_count;
    const assay_reference *references;
    int reference_count;
    const assay_op *ops; // new ops, each with a reference of the same name
    int op_count;
    const char *note; // what the reader of a report should know about the plugin
    // Other files that decide what it does, up to a NULL. A run records their hashes, and --resume compares them.
    const char *const *files;
} assay_plugin;

// The one function that a plugin defines.
ASSAY_EXPORT const assay_plugin *assay_plugin_entry(void);

// Opens a kernel's record, as in {ASSAY_KERNEL("relu", ASSAY_FLOATS, relu), .contiguous = true}. C++ wants the other
// fields in the order of the struct.
#define ASSAY_KERNEL(op_name, dtype_set, function)                                                                     \
    .size = sizeof(assay_kernel), .op = (op_name), .dtypes = (dtype_set), .run = (function)

// Defines assay_plugin_entry for a plugin that is one backend, from an array of kernels.
#define ASSAY_BACKEND_PLUGIN(backend_name, device_kind, kernel_array)                                                  \
    const assay_plugin *assay_plugin_entry(void) {                                                                     \
        static assay_backend assay_only_backend;                                                                       \
        static assay_plugin assay_only_plugin;                                                                         \
        assay_only_backend.size = sizeof(assay_backend);                                                               \
        assay_only_backend.name = (backend_name);                                                                      \
        assay_only_backend.device = (device_kind);                                                                     \
        assay_only_backend.kernels = (kernel_array);                                                                   \
        assay_only_backend.kernel_count = ASSAY_COUNT(kernel_array);                                                   \
        assay_only_plugin.size = sizeof(assay_plugin);                                                                 \
        assay_only_plugin.abi_version = ASSAY_ABI_VERSION;                                                             \
        assay_only_plugin.backends = &assay_only_backend;                                                              \
        assay_only_plugin.backend_count = 1;                                                                           \
        return &assay_only_plugin;                                                                                     \
    }

#ifdef __cplusplus
}
#endif
#endif
