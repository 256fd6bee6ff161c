APPS += suites/ranks
