"""Travel mode choice between Sydney and Melbourne: a conditional logit, and what a paper reports from it."""

import statsmodels.api as sm

import logitchoice as lc

trips = sm.datasets.modechoice.load_pandas().data
trips["mode"] = trips["mode"].map({1: "air", 2: "train", 3: "bus", 4: "car"})

# In-vehicle cost and time and the wait at the terminal have one coefficient each; household income has one per mode.
model = lc.ConditionalLogit.from_formula(
    "choice ~ invc + invt + ttme | hinc", trips, case="individual", alt="mode", base="car"
)
results = model.fit()
print(results.summary())

print("\nElasticities of each row's share to each column's travel time:")
print(results.elasticities("invt").estimate.round(3))

faster_trains = trips.assign(invt=trips.invt.mask(trips["mode"] == "train", 0.8 * trips.invt))
print("\nIf trains took 20% less time:")
print(results.shares(faster_trains, baseline=trips))
