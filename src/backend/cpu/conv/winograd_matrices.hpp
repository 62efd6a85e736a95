#pragma once

// The matrices of Winograd's minimal filtering F(m, r), derived at compile time by Cook and Toom's construction:
//     y = A^T ((G g) * (B^T d))      for m outputs y, r taps g, and n = m + r - 1 inputs d
// Each matrix has one row per interpolation point: 0, then pairs +p and -p, one more if n is odd, then infinity.

#include <array>

namespace windlass::cpu::winograd {

template <std::size_t kRows, std::size_t kColumns>
using Matrix = std::array<std::array<double, kColumns>, kRows>;

/// Small, and closed under negation and reciprocals, which keeps rounding errors low.
inline constexpr std::array kPoints{0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5};

/// Evaluates a polynomial of `kTerms` coefficients at each point. With m terms, this is A.
template <int kN, int kTerms>
constexpr Matrix<kN, kTerms> evaluation() {
  Matrix<kN, kTerms> matrix{};
  for (int j = 0; j < kN - 1; ++j) {
    double power = 1;
    for (int i = 0; i < kTerms; ++i, power *= kPoints[j]) matrix[j][i] = power;
  }
  matrix[kN - 1][kTerms - 1] = 1;
  return matrix;
}

/// B^T: row j holds the coefficients of the product of (x - p) over the finite points p other than the j-th.
template <int kN>
constexpr Matrix<kN, kN> input_matrix() {
  Matrix<kN, kN> matrix{};
  for (int j = 0; j < kN; ++j) {
    auto& row = matrix[j];
    row[0] = 1;
    for (int other = 0; other < kN - 1; ++other) {
      if (other == j) continue;
      for (int i = kN - 1; i >= 0; --i) row[i] = (i > 0 ? row[i - 1] : 0) - kPoints[other] * row[i];
    }
  }
  return matrix;
}

/// G: evaluation, divided by the denominators of Lagrange's interpolation.
template <int kN, int kTaps>
constexpr Matrix<kN, kTaps> filter_matrix() {
  auto matrix = evaluation<kN, kTaps>();
  for (int j = 0; j < kN - 1; ++j) {
    for (int other = 0; other < kN - 1; ++other) {
      for (double& entry : matrix[j]) entry /= other == j ? 1 : kPoints[j] - kPoints[other];
    }
  }
  return matrix;
}

/// The rows of +p and -p are e + o and e - o for two sparser rows e and o. This gives those in their place.
template <std::size_t kRows, std::size_t kColumns>
constexpr Matrix<kRows, kColumns> halved_pairs(const Matrix<kRows, kColumns>& matrix) {
  auto halved = matrix;
  for (std::size_t j = 1; j + 2 < kRows; j += 2) {
    for (std::size_t i = 0; i < kColumns; ++i) {
      halved[j][i] = (matrix[j][i] + matrix[j + 1][i]) / 2;
      halved[j + 1][i] = (matrix[j][i] - matrix[j + 1][i]) / 2;
    }
  }
  return halved;
}

template <std::size_t kRows, std::size_t kColumns>
constexpr Matrix<kColumns, kRows> transposed(const Matrix<kRows, kColumns>& matrix) {
  Matrix<kColumns, kRows> result{};
  for (std::size_t j = 0; j < kRows; ++j) {
    for (std::size_t i = 0; i < kColumns; ++i) result[i][j] = matrix[j][i];
  }
  return result;
}

}  // namespace windlass::cpu::winograd
