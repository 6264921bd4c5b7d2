// The table of primitives, from which `prim.h` makes the enumerations and `prim.cpp` the rows.
// No primitive broadcasts or promotes. A comment gives the operands in brackets.
//
//   PRIMITIVE(enumerator, name, kind, operands, attributes, can fail, cost, signatures...)
//
// `ELEMENTWISE` and `FACTORIZATION` leave out the kind. `LOWERED` marks a primitive that no backend
// sees, since `to_real_graph` removes it. The attributes are a struct in `attributes.h`. The cost
// is about how many simple vector instructions one element takes. Each result has a signature,
// which is a function in `prim.cpp` that checks the operands and gives the result's type.

PRIMITIVE(Input, "input", Source, 0, Input, Never, 0, input)
PRIMITIVE(Constant, "constant", Source, 0, Constant, Never, 0, literal)
// The size as a 0-d int64.
PRIMITIVE(Size, "size", Source, 0, Size, Never, 0, size)
// 0, 1, 2, ... up to the size, as int64.
PRIMITIVE(Iota, "iota", Source, 0, Size, Never, 0, iota)

// The same value under a new id.
PRIMITIVE(Alias, "alias", Identity, 1, None, Never, 0, any)
// The same value, with no gradient.
PRIMITIVE(Detach, "detach", Identity, 1, None, Never, 0, any)
// (value, other) Gives `value`, but sends its gradient to `other`. For example, the gradient of a
// variable's new value goes to its first read.
PRIMITIVE(Reassigned, "reassigned", Identity, 2, None, Never, 0, any)
// The same value, in row-major memory.
PRIMITIVE(Contiguous, "contiguous", Identity, 1, None, Never, 0, any)

ELEMENTWISE(Cast,        "cast",         1, Cast,  Never,    1, cast)
ELEMENTWISE(Neg,         "neg",          1, None,  Never,    1, additive)
ELEMENTWISE(Abs,         "abs",          1, None,  Never,    1, numeric)
ELEMENTWISE(Relu,        "relu",         1, None,  Never,    1, numeric)
ELEMENTWISE(Sqrt,        "sqrt",         1, None,  Never,   20, floating)
ELEMENTWISE(Floor,       "floor",        1, None,  Never,    8, floating)
// Ties go to the even neighbour.
ELEMENTWISE(Round,       "round",        1, None,  Never,    6, floating)
ELEMENTWISE(Exp,         "exp",          1, None,  Never,   20, floating)
ELEMENTWISE(Expm1,       "expm1",        1, None,  Never,   22, floating)
ELEMENTWISE(Log,         "log",          1, None,  Never,   35, floating)
ELEMENTWISE(Log2,        "log2",         1, None,  Never,   35, floating)
ELEMENTWISE(Log1p,       "log1p",        1, None,  Never,   50, floating)
ELEMENTWISE(Sin,         "sin",          1, None,  Never,   40, floating)
ELEMENTWISE(Cos,         "cos",          1, None,  Never,   40, floating)
ELEMENTWISE(Tan,         "tan",          1, None,  Never,   50, floating)
ELEMENTWISE(Asin,        "asin",         1, None,  Never,   40, floating)
ELEMENTWISE(Acos,        "acos",         1, None,  Never,   40, floating)
ELEMENTWISE(Sinh,        "sinh",         1, None,  Never,   45, floating)
ELEMENTWISE(Cosh,        "cosh",         1, None,  Never,   35, floating)
ELEMENTWISE(Tanh,        "tanh",         1, None,  Never,   35, floating)
ELEMENTWISE(Erf,         "erf",          1, None,  Never,   40, floating)
ELEMENTWISE(Sigmoid,     "sigmoid",      1, None,  Never,   35, floating)
ELEMENTWISE(Add,         "add",          2, None,  Never,    1, additive)
ELEMENTWISE(Sub,         "sub",          2, None,  Never,    1, additive)
ELEMENTWISE(Mul,         "mul",          2, None,  Never,    1, numeric)
ELEMENTWISE(Div,         "div",          2, None,  Never,   12, floating)
// In these two, an integer divisor of 0 counts as 1. A remainder has the sign of the divisor.
ELEMENTWISE(FloorDivide, "floor_divide", 2, None,  Never,   90, numeric)
ELEMENTWISE(Remainder,   "remainder",    2, None,  Never,   70, numeric)
ELEMENTWISE(Pow,         "pow",          2, None,  Never,  130, numeric)
ELEMENTWISE(Atan2,       "atan2",        2, None,  Never,   40, floating)
ELEMENTWISE(Maximum,     "maximum",      2, None,  Never,    3, numeric)
ELEMENTWISE(Minimum,     "minimum",      2, None,  Never,    3, numeric)
ELEMENTWISE(Equal,       "equal",        2, None,  Never,    1, comparison)
ELEMENTWISE(NotEqual,    "not_equal",    2, None,  Never,    1, comparison)
ELEMENTWISE(Less,        "less",         2, None,  Never,    1, comparison)
ELEMENTWISE(LessEqual,   "less_equal",   2, None,  Never,    1, comparison)
ELEMENTWISE(And,         "and",          2, None,  Never,    1, only<bool_>)
ELEMENTWISE(Or,          "or",           2, None,  Never,    1, only<bool_>)
ELEMENTWISE(Not,         "not",          1, None,  Never,    1, only<bool_>)
ELEMENTWISE(BitwiseAnd,  "bitwise_and",  2, None,  Never,    1, integers)
ELEMENTWISE(BitwiseOr,   "bitwise_or",   2, None,  Never,    1, integers)
ELEMENTWISE(BitwiseXor,  "bitwise_xor",  2, None,  Never,    1, integers)
// (value, count) A count that is negative, or not below the dtype's bits, shifts all of them out.
// A right shift fills a signed value with its sign.
ELEMENTWISE(ShiftLeft,   "shift_left",   2, None,  Never,    4, integers)
ELEMENTWISE(ShiftRight,  "shift_right",  2, None,  Never,    4, integers)
// (condition, a, b)
ELEMENTWISE(Where,       "where",        3, None,  Never,    1, where)
// (key, counter) Threefry-2x32 with 20 rounds, low halves first.
ELEMENTWISE(RandomBits,  "random_bits",  2, None,  Never,   90, only<int64>)
// Gives its operand, or raises.
ELEMENTWISE(CheckIndex,  "check_index",  1, Check, Always,   6, only<int64>)

// Only the primitives that are linear over the reals take complex numbers. A cast to a real dtype
// gives the real part.
// (real, imaginary)
LOWERED(Complex, "complex", Elementwise, 2, None, Never, 1, from_parts)
LOWERED(Imag, "imag", Elementwise, 1, None, Never, 1, part)

// The new shape differs only where the old one has 1.
PRIMITIVE(Expand, "expand", View, 1, NewShape, Never, 0, expand)
PRIMITIVE(Permute, "permute", View, 1, Permute, Never, 0, permute)
PRIMITIVE(Reshape, "reshape", View, 1, NewShape, Never, 0, reshape)
PRIMITIVE(Slice, "slice", View, 1, Slice, Never, 0, slice)
PRIMITIVE(Flip, "flip", View, 1, Along, Never, 0, on_axis<any>)
// The axis then counts the windows, and a new last axis runs through each.
PRIMITIVE(Window, "window", View, 1, Window, Never, 0, window)

PRIMITIVE(Sum, "sum", Reduction, 1, Reduce, Never, 3, reduction<additive>)
PRIMITIVE(Max, "max", Reduction, 1, Reduce, Never, 3, reduction<numeric>)
PRIMITIVE(Min, "min", Reduction, 1, Reduce, Never, 3, reduction<numeric>)
// As Max, but the first of several ties gets the whole gradient.
PRIMITIVE(FirstMax, "first_max", Reduction, 1, Reduce, Never, 3, reduction<numeric>)
// Over one axis.
PRIMITIVE(Prod, "prod", Reduction, 1, Reduce, Never, 3, product_of_one_axis)

// ([batch..., m, k], [batch..., k, n]) gives [batch..., m, n].
PRIMITIVE(Contract, "contract", Other, 2, None, Never, 1, contract)
// ([groups, batch, in, image...], [groups, out, in, taps...]) gives [groups, batch, out, sizes...].
// There is no padding.
PRIMITIVE(Convolve, "convolve", Other, 2, Convolve, Never, 1, convolve)
// (source, index) Their shapes are equal, except along the axis.
PRIMITIVE(Gather, "gather", Other, 2, Along, OnBadIndex, 8, gather)
// (base, index, updates) The transpose of Gather.
PRIMITIVE(ScatterAdd, "scatter_add", Other, 3, Along, OnBadIndex, 16, scatter_add)
// The same, but it overwrites. The last of equal indices wins.
PRIMITIVE(Scatter, "scatter", Other, 3, Along, OnBadIndex, 12, scatter)
// (parts...)
PRIMITIVE(Concat, "concat", Other, variadic, Concat, Never, 2, concat)
// The transpose of Window.
PRIMITIVE(OverlapAdd, "overlap_add", Other, 1, OverlapAdd, Never, 4, overlap_add)
PRIMITIVE(CumSum, "cum_sum", Other, 1, Along, Never, 10, on_axis<additive>)
// (a, b) Along the axis, y[i] = a[i] * y[i - 1] + b[i], from y[-1] = 1.
PRIMITIVE(Recurrence, "recurrence", Other, 2, Along, Never, 6, on_axis<numeric>)
// Stable, along the last axis, with NaN as the largest.
PRIMITIVE(ArgSort, "arg_sort", Other, 1, Sort, Never, 100, arg_sort)

// These take batches of matrices.
// It reads the lower triangle. Rows are NaN from the first pivot that is not positive.
FACTORIZATION(Cholesky, "cholesky", 1, None, Never, 100, matrices)
// Two results: L below the diagonal and U from it on, and the pivots. Step i of the elimination
// swaps row i with row pivots[i], counted from 0. It has no derivative.
FACTORIZATION(Lu, "lu", 1, None, Never, 100, matrices, one_for_each_row)
// (a, b, factors, pivots) The last two are the results of Lu for `a`, or for its transpose. They
// give the value, and `a` takes the gradient.
FACTORIZATION(Solve, "lu_solve", 4, Solve, IfAsked, 100, factored_system)
// (a, b) It reads the lower triangle.
FACTORIZATION(SolveLower, "solve_lower", 2, None, Never, 100, matrices)
// (a, factors, pivots) Two results: the sign of the determinant, and the logarithm of its
// magnitude.
FACTORIZATION(LogDet, "slogdet", 3, None, Never, 100, one_for_each_matrix, one_for_each_matrix)

// (a, results...) These give their later operands, which were computed from `a` in a way that
// cannot be differentiated, such as an iteration. Their rules follow from what the results satisfy.
LOWERED(Eigh, "eigh", Other, 3, None, Never, 0, given<1>, given<2>)
LOWERED(Eigvalsh, "eigvalsh", Other, 2, None, Never, 0, given<1>)
LOWERED(Eig, "eig", Other, 3, None, Never, 0, given<1>, given<2>)
LOWERED(Svd, "svd", Other, 4, None, Never, 0, given<1>, given<2>, given<3>)
LOWERED(Svdvals, "svdvals", Other, 2, None, Never, 0, given<1>)
LOWERED(Qr, "qr", Other, 3, None, Never, 0, given<1>, given<2>)
// The second result has the row of `a` that each row of the factors' product is.
LOWERED(LuFactor, "lu_factor", Other, 3, None, Never, 0, given<1>, given<2>)
LOWERED(Pinv, "pinv", Other, 2, None, Never, 0, given<1>)
// A sample of the gamma distribution with the concentration `a`, as its logarithm.
LOWERED(LogGammaSample, "log_gamma_sample", Elementwise, 2, None, Never, 0, floating)

// The same value, which no pass may merge with its operand.
PRIMITIVE(Barrier, "barrier", Other, 1, None, Never, 0, any)

// A call has a result for each of its callee's outputs, and the graph types it from those.
PRIMITIVE(Call, "call", Other, 0, Call, IfCalleeCan, 0, nullptr)
// (node) One result of a node that has several.
PRIMITIVE(Result, "result", Other, 1, Result, Never, 0, nullptr)

#undef PRIMITIVE
#undef ELEMENTWISE
#undef FACTORIZATION
#undef LOWERED
