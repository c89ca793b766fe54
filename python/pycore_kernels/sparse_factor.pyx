# cython: language_level=3, wraparound=False
"""A sparse inverse Cholesky factor; see sparse_factor.h.

The caller keeps the columns within range.
"""

from libc.stdint cimport int32_t
from pycore_kernels.radial_table cimport as_table, radial_table


cdef extern from "sparse_factor.h" nogil:
    enum: SPARSE_MAX_WIDTH

    size_t sparse_factor_build(
        radial_table signal, const double *variance, const double *pixels, const int32_t *columns,
        size_t rows, size_t width, float *weights, int threads,
    )
    void sparse_factor_apply(
        const int32_t *columns, const float *weights, size_t n, size_t width, const double *vector,
        double *scratch, size_t parts, double *result, int threads,
    )


def build(
    const double[:, ::1] signal,
    const double[::1] variance,
    const double[:, ::1] pixels,
    const int32_t[:, ::1] columns,
    float[:, ::1] weights,
    int threads,
):
    """Fill the weights, and say whether every row's covariance was positive definite."""
    cdef radial_table table = as_table(signal)
    cdef Py_ssize_t n = columns.shape[0]
    cdef Py_ssize_t width = columns.shape[1]
    cdef size_t failures
    if not (
        n == variance.shape[0] == pixels.shape[0] == weights.shape[0]
        and pixels.shape[1] == 3
        and 0 < width == weights.shape[1] <= SPARSE_MAX_WIDTH
    ):
        raise ValueError("shapes differ")

    with nogil:
        failures = sparse_factor_build(
            table, &variance[0], &pixels[0, 0], &columns[0, 0], n, width, &weights[0, 0], threads
        )
    return failures == 0


def apply(
    const int32_t[:, ::1] columns,
    const float[:, ::1] weights,
    const double[::1] vector,
    double[:, ::1] scratch,
    double[::1] result,
    int threads,
):
    """Fill the result with W^T W times the vector. `scratch` has a row for each run of rows."""
    cdef Py_ssize_t n = columns.shape[0]
    cdef Py_ssize_t width = columns.shape[1]
    if not (
        n == weights.shape[0] == vector.shape[0] == scratch.shape[1] == result.shape[0]
        and width == weights.shape[1]
    ):
        raise ValueError("shapes differ")

    with nogil:
        sparse_factor_apply(
            &columns[0, 0], &weights[0, 0], n, width, &vector[0], &scratch[0, 0], scratch.shape[0],
            &result[0], threads,
        )
