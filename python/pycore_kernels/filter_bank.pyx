# cython: language_level=3, wraparound=False
"""Many isotropic filters on one sky; see filter_bank.h."""

cdef extern from "filter_bank.h" nogil:
    enum: FILTER_BANK_MAX_L
    ctypedef struct filter_bank:
        size_t lmax, mmax
        const double *alm
        const double *recurrence
        size_t filter_count
        const double *filters
    int filter_bank_phases(const filter_bank *bank, const double *theta, size_t rings, int mirror, double *phases,
                           int threads)

MAX_L = FILTER_BANK_MAX_L


def fill_phases(const double complex[::1] alm, const double[:, ::1] recurrence, const double[:, ::1] filters,
                const double[::1] theta, bint mirror, double complex[:, :, ::1] phases, int threads):
    cdef Py_ssize_t lmax = filters.shape[1] - 1, mmax = phases.shape[2] - 1
    cdef int status
    if not (0 <= mmax <= lmax <= FILTER_BANK_MAX_L and recurrence.shape[1] == 2
            and alm.shape[0] == recurrence.shape[0] == (lmax + 1) * (lmax + 2) // 2
            and phases.shape[0] == filters.shape[0] and phases.shape[1] == theta.shape[0] * (1 + mirror)):
        raise ValueError("shapes differ")
    cdef filter_bank bank = filter_bank(lmax, mmax, <const double *> &alm[0], &recurrence[0, 0], filters.shape[0],
                                        &filters[0, 0])
    with nogil:
        status = filter_bank_phases(&bank, &theta[0], theta.shape[0], mirror, <double *> &phases[0, 0, 0], threads)
    if status:
        raise MemoryError
