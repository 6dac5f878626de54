// The program. All that it does is in libassay.
#include <assay/assay.h>

int main(int count, char **words) {
    return assay_main(count, words);
}
