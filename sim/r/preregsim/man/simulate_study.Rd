\name{simulate_study}
\alias{simulate_study}
\title{Run a simulation study}
\description{
As a step of \command{prereg run} or \command{prereg pilot}, runs the study and writes the standard report's
tables. The seed and the number of replications are the protocol's. Anywhere else, tries a few replications on
a scratch seed and returns their rows.
}
\usage{
simulate_study(conditions, generate, methods, truth = NULL, outputs = NULL,
  measures = NULL, reference = NULL, fallback = NULL, level = 0.95,
  alpha = 0.05, timeout = 600, name = NULL, fixed_objects = NULL,
  setup = NULL)
}
\arguments{
\item{conditions}{A list of each factor's levels, to be crossed; or a data frame with a row for each condition.
  Levels that are not numbers or text are given as a named list, whose names label them.}
\item{generate}{A function that returns one data set.}
\item{methods}{A named list of functions of the data. Each returns the estimate, or a named list or vector with
  any of \code{estimate}, \code{se}, \code{lower}, \code{upper}, \code{p}, \code{truth} and the \code{outputs}.
  A data frame gives several answers, labelled by \code{estimand} or \code{method}.}
\item{truth}{A number, numbers named by estimand, or a function that returns either.}
\item{outputs}{The names of further numbers that methods return. The mean of each is a measure.}
\item{measures}{A named list of functions. Each takes a data frame of one method's results in one condition,
  and returns one number, or one for each replication.}
\item{reference}{The method with which the others are compared; by default the first.}
\item{fallback}{The method whose answer stands in for one that failed.}
\item{level}{The level of the intervals.}
\item{alpha}{The level, or levels, at which a p-value rejects.}
\item{timeout}{The seconds after which a replication counts as hung.}
\item{name}{Tells apart several calls in one study.}
\item{fixed_objects}{Anything, for the functions that have an argument of this name.}
\item{setup}{A function that is called once in the script and once in each worker, to make what R cannot save,
  such as compiled code.}
}
\details{
A function gets the factors that it names as arguments. It may also name \code{condition}, for all of them at
once, and \code{fixed_objects}. A method gets the data as \code{data}, as \code{dat}, or else as its first
argument. The truth gets them if it names \code{data} or \code{dat}.

Each replication has its own random stream, made from the seed, the simulation's name, the condition and the
replication's number. To run one alone, set the environment variable \env{SIM_REPLICATION} to
\code{SEED/SIMULATION/CONDITION/NUMBER}. Errors are then not caught, so a debugger sees them.
}
\value{
In a step, nothing. Elsewhere, a data frame with a row for each replication and answer.
}
\examples{
simulate_study(
  conditions = list(n = c(10, 30)),
  generate = function(n) rnorm(n, 2),
  methods = list(mean = function(data, n) c(estimate = mean(data), se = sd(data) / sqrt(n))),
  truth = 2
)
}
